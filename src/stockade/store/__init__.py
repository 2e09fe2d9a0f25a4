"""What the service remembers: keys, the audit trail, jobs and the use of quotas."""
