"""What a release wrote still opens, and what its manual names still works.

A folder such as `0.2.0` holds a store that the release wrote, and in `store.yaml` what the release said of it.
A failure here is a break: mend the product, and never edit a release's folder.
"""
