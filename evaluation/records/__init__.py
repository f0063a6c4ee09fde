"""The typed records that every layer shares: requests, candidates and jobs."""
