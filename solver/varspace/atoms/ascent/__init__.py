"""Local ascent of p·a from given neurons. Nothing here proves anything."""
