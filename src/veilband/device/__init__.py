"""The wearer's side: consent, the ledger, randomising and uploading."""
