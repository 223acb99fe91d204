"""Trains a small Mamba layer to remember the last marked value of a sequence.

See Gu and Dao, "Mamba: Linear-Time Sequence Modeling with Selective State Spaces" (2023).
"""

import torch

import ricci

convolve = ricci.kernel("""
    def silu(v) = v * sigmoid(v)
    u[b,t,d] = silu(bias[d] + sum[k](w[d,k] * (x[b,t-k,d] ?? 0))) for t in range(x.shape[1])
""")
scan = ricci.kernel("""
    def silu(v) = v * sigmoid(v)
    step[b,t,d] = logaddexp(dt[b,t,d], 0)
    h[b,t,d,n] = exp(step[b,t,d] * A[d,n]) * (h[b,t-1,d,n] ?? 0) + step[b,t,d] * u[b,t,d] * B[b,t,n]
    y[b,t,d] = (sum[n](h[b,t,d,n] * C[b,t,n]) + D[d] * u[b,t,d]) * silu(z[b,t,d])
""")
last_marked = ricci.kernel("y[b,t] = x[b,t] if mark[b,t] else (y[b,t-1] ?? 0)")


class Mamba(torch.nn.Module):
    def __init__(self, inputs, outputs, width=16, state=4, taps=3):
        super().__init__()
        self.widen = torch.nn.Linear(inputs, 2 * width)
        self.taps = torch.nn.Parameter(torch.randn(width, taps) / taps)
        self.bias = torch.nn.Parameter(torch.zeros(width))
        self.select = torch.nn.Linear(width, width + 2 * state)
        self.log_rates = torch.nn.Parameter(torch.arange(1.0, state + 1).log().repeat(width, 1))
        self.skip = torch.nn.Parameter(torch.ones(width))
        self.narrow = torch.nn.Linear(width, outputs)

    def forward(self, inputs):
        width, state = self.log_rates.shape
        x, z = self.widen(inputs).chunk(2, -1)
        u = convolve(x=x, w=self.taps, bias=self.bias)
        dt, B, C = self.select(u).split([width, state, state], -1)
        return self.narrow(scan(u=u, dt=dt - 3, z=z, A=-self.log_rates.exp(), B=B, C=C, D=self.skip))


def train(device, steps=150):
    torch.manual_seed(0)
    model = Mamba(2, 1).to(device)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.03)
    for _ in range(steps):
        x, mark = torch.randn(16, 64, device=device), torch.rand(16, 64, device=device) < 0.1
        loss = (model(torch.stack([x, mark], -1)).squeeze(-1) - last_marked(x=x, mark=mark)).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss.item()


if __name__ == "__main__":
    for step, loss in enumerate(train("cuda" if torch.cuda.is_available() else "cpu")):
        if step % 25 == 0:
            print(f"step {step:3}: loss {loss:.4f}")
