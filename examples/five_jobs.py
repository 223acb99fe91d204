"""The five jobs from Python, on the CPU and, with CuPy or PyTorch, on the GPU. Exits with 1 if a result is wrong."""

import importlib.util
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import ricci

H = "template <class T> __host__ __device__ T h(T& d) { return d + 5; }"
DELTAS = [0.200713, 0.652811, 0.242768, 0.661561, 0.560284, 0.929563, 0.96326, 0.864514, 0.857594, 0.663797]
RETURNS = [0.200713, 0.841581, 1.03428, 1.6343, 2.09734, 2.90211, 3.6927, 4.33749, 4.93701, 5.30705]

product = ricci.kernel("C[k] = A[k] * B[k]")
product_in_place = ricci.kernel("y[i] *= x[i]")
layer = ricci.kernel("z[i] = h(sum[j](A[i,j] * x[j]))", cpp=H)
activate = ricci.kernel("y[i] = h(y[i])", cpp=H)
add_into_bins = ricci.kernel("c[a[i]] += b[i]")
discount = ricci.kernel("y[b,t] = d[b,t] + 0.99 * 0.95 * (y[b,t-1] ?? start)")


@dataclass
class Device:
    name: str
    take: Callable[[Any], Any]  # from a NumPy array
    wait: Callable[[], None]

    def array(self, values: Any, dtype: str = "float32") -> Any:
        return self.take(np.array(values, dtype))


def devices() -> Iterator[Device]:
    yield Device("CPU", np.copy, lambda: None)
    if importlib.util.find_spec("cupy") and (cupy := importlib.import_module("cupy")).is_available():
        yield Device("GPU", cupy.asarray, cupy.cuda.runtime.deviceSynchronize)
    elif importlib.util.find_spec("torch") and (torch := importlib.import_module("torch")).cuda.is_available():
        yield Device("GPU", lambda host: torch.from_numpy(host).cuda(), torch.cuda.synchronize)


def results(device: Device) -> Iterator[tuple[str, Any, list[float]]]:
    array = device.array
    yield "1. a product", product(A=array([1, 2, 3]), B=array([4, 5, 6])), [4, 10, 18]

    y = array([2, 5, 10, 20, 40, 50], "int32")
    product_in_place(x=array([1, 2, 4, 8, 16, 32], "int32"), y=y)
    yield "2. integers, in place", y, [2, 10, 40, 160, 640, 1600]

    yield "3. z = h(Ax)", layer(A=array([[1, 2, 3], [4, 5, 6]]), x=array([0, 1, 2])), [13, 22]
    yield "   y = h(y)", activate(y=array([0, 1, 2, 3])), [5, 6, 7, 8]

    c = array([0] * 8)
    add_into_bins(c=c, a=array([1, 2, 3, 1, 2, 3, 2, 1], "int32"), b=array([0.1, 0.2, 0.1, 0.5, 0.1, 0.2, 0.1, 0.5]))
    yield "4. adding into bins", c, [0, 1.1, 0.4, 0.3, 0, 0, 0, 0]

    yield "5. a discounted sum", discount(d=array([DELTAS]), start=0)[0], RETURNS
    more = array([[0.3103473087262907, 0.08905740732693901, 0.39324464076213617]], "float64")
    resumed = discount(d=more, start=0.5570557429416012)[0]
    yield "   from a start value", resumed, [0.8342582349628667, 0.873677277309515, 1.214938120071735]


def discount_in_numpy(d: Any, start: float) -> Any:
    y, state = np.empty_like(d), start
    for t in range(d.shape[1]):
        y[:, t] = state = d[:, t] + 0.99 * 0.95 * state
    return y


def races() -> Iterator[tuple[str, ricci.Kernel, Callable[..., Any], dict[str, Any]]]:
    random, n = np.random.default_rng(0), 1 << 22

    def floats(*shape: int) -> Any:
        return random.random(shape, np.float32)

    def ints(top: int) -> Any:
        return random.integers(0, top, n, np.int32)

    yield "1. 80,000 products", product, lambda A, B: A * B, dict(A=floats(80_000), B=floats(80_000))
    yield "2. 4M products, in place", product_in_place, lambda x, y: np.multiply(x, y, y), dict(x=ints(9), y=ints(9))
    yield "3. 2048 x 2048", layer, lambda A, x: A @ x + 5, dict(A=floats(2048, 2048), x=floats(2048))
    bins = dict(c=floats(4096), a=ints(4096), b=floats(n))
    yield "4. 4M updates, 4096 bins", add_into_bins, lambda c, a, b: np.add.at(c, a, b), bins
    yield "5. 1024 rows of 4096", discount, discount_in_numpy, dict(d=floats(1024, 4096), start=0.0)


def microseconds(function: Callable[..., Any], arguments: dict[str, Any], device: Device) -> float:
    placed = {name: device.take(v) if isinstance(v, np.ndarray) else v for name, v in arguments.items()}
    times = []
    for _ in range(15):
        start = time.perf_counter()
        function(**placed)
        device.wait()
        times.append(time.perf_counter() - start)
    return 1e6 * float(np.median(times))


def main() -> int:
    right, found = True, list(devices())
    for device in found:
        print(f"Python, on the {device.name}")
        for title, result, expected in results(device):
            matches = np.allclose(result.tolist(), expected, rtol=1e-5, atol=0)
            print(f"  {title:28}", *(f"{value:g}" for value in result.tolist()), "" if matches else " WRONG")
            right = right and matches

    print(f"{'Microseconds for a call':30}{'NumPy':>10}", *(f"{'ricci ' + device.name:>10}" for device in found))
    for title, kernel, in_numpy, arguments in races():
        times = [microseconds(kernel, arguments, device) for device in found]
        print(f"  {title:28}{microseconds(in_numpy, arguments, found[0]):10.0f}", *(f"{us:10.0f}" for us in times))
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
