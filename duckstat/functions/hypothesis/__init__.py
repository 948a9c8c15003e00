"""Testing hypotheses"""
