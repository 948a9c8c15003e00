"""Preparing data"""
