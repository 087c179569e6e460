"""Compiled PyTensor Ops and graph tools. They know no finance."""
