"""How well distmem explains a job's size: its model, parts, peaks, death and room to grow."""
