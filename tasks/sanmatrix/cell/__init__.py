"""A cell's life: its request, tools, schedule, record and verdict. It knows no kind."""
