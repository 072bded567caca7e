"""`--job`: finds a job's pods or steps, and its logs."""
