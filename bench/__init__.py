"""Benchmarks. Run them from the checkout: python -m bench [--quick] [SUITE[:WORD] ...]"""
