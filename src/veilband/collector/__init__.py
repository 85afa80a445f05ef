"""The collector: stores noisy reports and answers queries. It never sees an identity."""
