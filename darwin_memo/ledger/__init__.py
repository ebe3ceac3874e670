"""Records, and the state that they fold into. Pure: no I/O, clock or git."""
