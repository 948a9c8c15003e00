version: 2

models:
  - name: clean_visits
    columns:
      - name: arm
        data_tests:
          - duckstat.sample_ratio:
              arguments: {shares: {control: 0.5, treatment: 0.5}, by: [country]}
      - name: spend
        data_tests:
          - not_null
          - duckstat.no_iqr_outliers:
              arguments: {k: 3, by: [country]}
          - duckstat.zscore_within:
              arguments: {at_most: 4, by: [country, arm]}
      - name: churn_score
        data_tests:
          - duckstat.min_auc:
              arguments: {actual: churned, at_least: 0.6, by: [day]}
          - duckstat.max_drift:
              arguments: {period: day, at_most: 0.35, by: [country]}
