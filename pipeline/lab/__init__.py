"""Research tools: item rankers, replay and DRN. The daily path imports none of it."""
