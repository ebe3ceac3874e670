"""The paper's simulations. Run them with: python -m paper.experiments"""
