"""CPython's own structures. What differs between versions is data, in layouts.json."""
