"""DRN (Zheng et al., 2018), adapted from ranking articles to adjusting quotas. Experimental."""
