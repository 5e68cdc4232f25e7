# A small multiple-choice task, to compare two ways of running one model. The questions are
# model-written and model-labelled, and say nothing about how good a model is.
task: facts
dataset_path: json
dataset_kwargs:
  data_files:
    test: benchmarks/lm_eval/facts.jsonl
test_split: test
output_type: multiple_choice
doc_to_text: "{{text}}"
doc_to_choice: choices
doc_to_target: answer
metric_list:
  - metric: acc
  - metric: acc_norm
