"""multi-freq-ldpy's estimates, run once per level and combined. Runs in the peers' environment.

Each line of input is JSON: a file of rows (the level, then the codes), the sizes and each level's budget.
Each line of output holds the estimates combined by size and by precision.
"""

import json
import sys

import numpy as np
from multi_freq_ldpy.mdim_freq_est.SMP_solution import SMP_SS_Aggregator_MI, SMP_SS_Client
from multi_freq_ldpy.mdim_freq_est.SPL_solution import SPL_SS_Aggregator_MI, SPL_SS_Client


def report_variances(sizes, epsilon):
    """For each attribute, one report's variance under the peer's subset selection, summed over categories."""
    k, odds = np.array(sizes), np.exp(epsilon)
    size = np.maximum(1, np.rint(k / (odds + 1)))
    p = size * odds / (size * odds + k - size)
    q = (size - p) / (k - 1)
    return (p * (1 - p) + (k - 1) * q * (1 - q)) / (p - q) ** 2 + 1 - 1 / k


def one_level(rows, sizes, epsilon):
    """Estimates and their precisions, by the better of sampling an attribute and splitting the budget."""
    count = len(sizes)
    variances, client, aggregate = min(
        (count * report_variances(sizes, epsilon), SMP_SS_Client, SMP_SS_Aggregator_MI),
        (report_variances(sizes, epsilon / count), SPL_SS_Client, SPL_SS_Aggregator_MI),
        key=lambda option: option[0].sum(),
    )
    estimates = aggregate([client(row, sizes, count, epsilon) for row in rows], sizes, count, epsilon)
    return np.concatenate(list(estimates)).astype(float), np.repeat(len(rows) / variances, sizes)


for line in sys.stdin:
    job = json.loads(line)
    table = np.load(job["file"])
    groups = [
        (table[table[:, 0] == level, 1:].tolist(), budget) for level, budget in enumerate(job["budgets"])
    ]
    groups = [(rows, budget) for rows, budget in groups if rows]
    estimates, precisions = zip(
        *(one_level(rows, job["sizes"], budget) for rows, budget in groups), strict=True
    )
    by_size = np.average(estimates, axis=0, weights=[len(rows) for rows, _ in groups])
    by_precision = np.average(estimates, axis=0, weights=precisions)
    print(json.dumps([by_size.tolist(), by_precision.tolist()]), flush=True)
