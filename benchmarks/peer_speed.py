"""Times a peer from true values to estimates. Runs in the peers' environment, and prints CPU seconds a user.

Arguments: `direct` or `subset`, the number of users, ε, then each attribute's number of categories.
"""

import sys
import time

import numpy as np

REPEATS = 5


def direct_encoding(epsilon, sizes):
    """pure-ldp on one sampled attribute: the fastest way that any peer has to handle a record."""
    from pure_ldp.frequency_oracles import DEClient, DEServer

    def run(rows):
        clients = [DEClient(epsilon, size, index_mapper=lambda value: value) for size in sizes]
        servers = [DEServer(epsilon, size, index_mapper=lambda value: value) for size in sizes]
        for row, at in zip(rows, np.random.randint(len(sizes), size=len(rows)).tolist(), strict=True):
            servers[at].aggregate(clients[at].privatise(row[at]))
        for server, size in zip(servers, sizes, strict=True):
            server.estimate_all(range(size), suppress_warnings=True)

    return run


def subset_selection(epsilon, sizes):
    from multi_freq_ldpy.pure_frequency_oracles.SS import SS_Aggregator_MI, SS_Client

    (size,) = sizes

    def run(rows):
        SS_Aggregator_MI([SS_Client(value, size, epsilon) for (value,) in rows], size, epsilon)

    return run


def main():
    peer = {"direct": direct_encoding, "subset": subset_selection}[sys.argv[1]]
    users, sizes = int(sys.argv[2]), [int(size) for size in sys.argv[4:]]
    run = peer(float(sys.argv[3]), sizes)
    rows = np.random.default_rng(0).integers(0, sizes, (users, len(sizes))).tolist()
    times = []
    for _ in range(max(REPEATS, 50_000 // users)):
        start = time.process_time()
        run(rows)
        times.append(time.process_time() - start)
    print(min(times) / users)


if __name__ == "__main__":
    main()
