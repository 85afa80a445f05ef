"""The randomisers and what they rest on. PROOF.md, beside this file, proves them private."""
