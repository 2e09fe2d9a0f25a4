"""Judge0 CE 1.13.1. A submission is a job, and its token is the job's id."""
