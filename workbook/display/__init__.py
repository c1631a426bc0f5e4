"""What a notebook shows: the cell magics, the size control, pictures and exercises."""
