"""Online estimators: one method to a file, over one factor and one set of ports."""
