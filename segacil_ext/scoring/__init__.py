"""From a head's scores to masks: one loop, through one list of stages."""
