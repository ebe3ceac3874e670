"""Which lessons an agent gets: the policy, the brief, its copy in rule files, and what each conversation has had."""
