"""`heldout data` and `heldout.audit_data`: apply the rules to a comparison of two data sets."""
