"""Tells people where they already look: Node conditions, Events, metrics, webhooks and taints."""
