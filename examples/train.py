"""Trains a small gated recurrence to remember the last marked value of a sequence."""

import torch

import ricci

remember = ricci.kernel("h[b,t,d] = (1 - z[b,t,d]) * (h[b,t-1,d] ?? start[d]) + z[b,t,d] * v[b,t,d]")
last_marked = ricci.kernel("y[b,t] = x[b,t] if mark[b,t] else (y[b,t-1] ?? 0)")


class Model(torch.nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.gate, self.value = torch.nn.Linear(2, width), torch.nn.Linear(2, width)
        self.start = torch.nn.Parameter(torch.zeros(width))
        self.answer = torch.nn.Linear(width, 1)

    def forward(self, inputs):
        h = remember(z=self.gate(inputs).sigmoid(), v=self.value(inputs), start=self.start)
        return self.answer(h).squeeze(-1)


def train(device, steps=150):
    torch.manual_seed(0)
    model = Model().to(device)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(steps):
        x, mark = torch.randn(16, 64, device=device), torch.rand(16, 64, device=device) < 0.1
        loss = (model(torch.stack([x, mark], -1)) - last_marked(x=x, mark=mark)).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss.item()


if __name__ == "__main__":
    for step, loss in enumerate(train("cuda" if torch.cuda.is_available() else "cpu")):
        if step % 25 == 0:
            print(f"step {step:3}: loss {loss:.4f}")
