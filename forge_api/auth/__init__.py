"""Who is calling: tokens in, identities out."""
