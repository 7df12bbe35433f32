"""What training and reporting share: cells, profiles, records and the search rule. No torch imports."""
