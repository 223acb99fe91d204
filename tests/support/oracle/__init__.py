"""Random programs, each written together with its plain Python loops. Only the last two modules know of ricci.

| module | |
|---|---|
| `balls` | floats that bound every answer which the accuracy rules allow, and their gradients |
| `loops` | what the written loops call: arrays, ranges, reducers and casts |
| `dtypes` | the rules of promotion |
| `data` | the arguments' values and layouts |
| `expressions` | writes expressions |
| `statements` | writes statements, blocks and functions |
| `families` | the kinds of whole program |
| `check` | compares ricci with the loops |
| `long_run` | does so for many programs, in several processes, and runs the other generators too |
"""
