"""A round: one plan, then the stages sequences, scores, quotas and publish. run.py tells the story."""
