"""From images and their marks to a head's sums: the rule, the loop, and the record of both."""
