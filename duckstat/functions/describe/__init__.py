"""Describing data"""
