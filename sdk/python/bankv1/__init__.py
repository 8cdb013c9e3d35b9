"""A verifier of the BANK v1 profile, written to be read beside docs/reference/profile.md."""
