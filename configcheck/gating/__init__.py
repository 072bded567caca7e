"""The gate: can this job start on these nodes now?"""
