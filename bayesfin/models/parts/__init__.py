"""The parts that factories are built from."""
