"""De-noising by principal components, with the rank and the noise chosen by code length."""
