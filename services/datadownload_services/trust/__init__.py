"""The pure rules for when a day may be called final. Every source's replies pass through them."""
