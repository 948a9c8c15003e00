"""Metrics"""
