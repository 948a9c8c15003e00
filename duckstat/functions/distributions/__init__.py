"""Distributions"""
