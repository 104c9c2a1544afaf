"""What users compile against, written from templates."""
