"""From ticks to bars, a rolling z-score and an average for each symbol, each checked against pandas, and a plot.

Run it as `python examples/prices.py [prices.png]`. It needs pandas and matplotlib.
"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import ricci

OPEN = pd.Timestamp("2024-03-08 09:30", tz="America/New_York")
SESSION, BAR = pd.Timedelta(hours=6.5), pd.Timedelta(minutes=5)
WINDOW = 500  # ticks
SYMBOLS = {"ACME": 40.0, "BOLT": 125.0, "CRUX": 310.0}


def generate(count=60_000):
    """Ticks at uneven times. Trading halts for half an hour, and one price in fifty is missing."""
    random = np.random.default_rng(0)
    times = OPEN + pd.to_timedelta(np.sort(random.choice(SESSION.seconds * 1000, count, replace=False)), unit="ms")
    symbol = pd.Categorical(random.choice(list(SYMBOLS), count), list(SYMBOLS))
    moves = pd.Series(random.normal(0, 2e-4, count)).groupby(symbol, observed=True).cumsum()
    price = (np.array(list(SYMBOLS.values()))[symbol.codes] * np.exp(moves)).mask(random.random(count) < 0.02)
    ticks = pd.DataFrame(dict(symbol=symbol, price=price.astype("Float64"), shares=random.integers(1, 500, count)))
    ticks.index = times.rename("time")
    return ticks.drop(ticks.between_time("12:00", "12:30", inclusive="left").index)


# Times and durations are nanoseconds, whatever their units. A missing price is NaN, and a symbol is its code.
@ricci.jit
def bars_of(time, price, shares, start, width, count):
    bars = np.full((count, 4), np.nan)
    volume = np.zeros(count, np.int64)
    for i in range(len(time)):
        b = (time[i] - start) // width
        volume[b] += shares[i]
        if not np.isnan(price[i]):
            if np.isnan(bars[b, 0]):
                bars[b, 0] = price[i]
            bars[b, 1] = np.fmax(bars[b, 1], price[i])
            bars[b, 2] = np.fmin(bars[b, 2], price[i])
            bars[b, 3] = price[i]
    return bars, volume


# Of the last price that is known.
z_score = ricci.kernel("""
    p[t] = (p[t-1] ?? nan) if isnan(price[t]) else price[t]
    z[t] = ((p[t] - mean[k in range(w)](p[t-k])) / std[k in range(w)](p[t-k], ddof=1)) ?? nan for t in range(len(p))
""")

weighted_average = ricci.kernel("""
    paid = zeros(symbols); paid[symbol[i]] += price[i] * shares[i] if not isnan(price[i])
    bought = zeros(symbols); bought[symbol[i]] += shares[i] if not isnan(price[i])
    average[s] = paid[s] / bought[s]
""")


def with_ricci(ticks, one):
    starts = pd.date_range(OPEN, OPEN + SESSION, freq=BAR, inclusive="left")
    prices, volume = bars_of(one.index, one.price, one.shares, OPEN, BAR, len(starts))
    bars = pd.DataFrame(prices, starts, ["open", "high", "low", "close"]).assign(volume=volume)
    z = z_score(price=one.price, w=WINDOW)  # a Series, with the ticks' times
    names = ticks.symbol.cat.categories
    averages = weighted_average(symbol=ticks.symbol, price=ticks.price, shares=ticks.shares, symbols=len(names))
    return bars, z, averages.set_axis(names)


def with_pandas(ticks, one):
    price = one.price.astype(float)
    bars = price.resample(BAR).ohlc().assign(volume=one.shares.resample(BAR).sum())
    known = price.ffill()
    z = (known - known.rolling(WINDOW).mean()) / known.rolling(WINDOW).std()
    priced = ticks.dropna()
    totals = priced.assign(paid=priced.price * priced.shares).groupby("symbol", observed=True)[["paid", "shares"]].sum()
    return bars, z, (totals.paid / totals.shares).astype(float)


def plot(symbol, bars, z, average, path):
    figure = Figure(figsize=(10, 6), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    traded = bars.dropna().tz_localize(None).shift(freq=BAR / 2)
    colours = np.where(traded.close >= traded.open, "tab:green", "tab:red")
    above.vlines(traded.index, traded.low, traded.high, colours, linewidth=1)
    above.vlines(traded.index, traded.open, traded.close, colours, linewidth=5)
    above.axhline(average, color="grey", linestyle="--", label="average, by volume")
    above.set(title=symbol, ylabel="price")
    above.legend()
    below.plot(z.tz_localize(None), ",")
    below.set(xlabel="time in New York", ylabel="z-score")
    figure.savefig(path)


def main(path="prices.png", symbol="ACME"):
    ticks = generate()
    one = ticks[ticks.symbol == symbol]
    bars, z, averages = results = with_ricci(ticks, one)
    for ours, theirs in zip(results, with_pandas(ticks, one), strict=True):
        assert list(ours.index) == list(theirs.index)
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)
    plot(symbol, bars, z, averages[symbol], path)
    print(bars.iloc[28:38].round(2), averages.round(2), sep="\n\n")
    print(f"\n{len(ticks)} ticks agree with pandas. The plot is in {path}.")


if __name__ == "__main__":
    main(*sys.argv[1:2])
