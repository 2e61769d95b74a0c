"""The one route of a call: described, prepared for a layout, run and finished."""
