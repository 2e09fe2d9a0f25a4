"""Lets tests in one jail call a solution in another. To the tests' end, all that it reads is hostile."""
