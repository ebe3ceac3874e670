"""What an agent is told: the policy, the brief, and what each conversation has had."""
