"""Importing this registers ricci's operation with PyTorch, which `torch.export.load` needs. Calls do so themselves."""

import ricci._interop.torch.autograd  # noqa: F401
