"""How each model is trained and scored."""
