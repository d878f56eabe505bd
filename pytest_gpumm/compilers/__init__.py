"""Source text to machine code. Nothing here needs a device."""
