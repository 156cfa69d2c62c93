cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(LandmarkCRF)

set(EXTENSION_CONTRIBUTORS "The LandmarkCRF contributors")
set(EXTENSION_DESCRIPTION "Learns to find named anatomical landmarks in X-ray, CT and MR images from a few annotated cases. Drag a wrong point to its place, and the others follow. For research only.")
set(EXTENSION_DEPENDS "NA")

# `python Testing/scene/cmake_lists.py` writes the marked parts, from the tree and from scm_url in LandmarkCRF.json.
# BEGIN addresses
set(EXTENSION_HOMEPAGE "https://github.com/OWNER_NOT_YET_KNOWN/SlicerLandmarkCRF")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/OWNER_NOT_YET_KNOWN/SlicerLandmarkCRF/main/Resources/Icons/LandmarkCRF.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/OWNER_NOT_YET_KNOWN/SlicerLandmarkCRF/main/docs/images/slicer-localize.png")
# END addresses

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(LandmarkCRF)

# Listed here, because the macro installs no file that lies above the folder that calls it.
slicerMacroBuildScriptedModule(
  NAME LandmarkCRFLib
# BEGIN files
  SCRIPTS
    LandmarkCRFLib/__init__.py
    LandmarkCRFLib/appearance/__init__.py
    LandmarkCRFLib/appearance/augmentation.py
    LandmarkCRFLib/appearance/boosting.py
    LandmarkCRFLib/appearance/canvas.py
    LandmarkCRFLib/appearance/neural/__init__.py
    LandmarkCRFLib/appearance/neural/architectures.py
    LandmarkCRFLib/appearance/neural/batches.py
    LandmarkCRFLib/appearance/neural/combined.py
    LandmarkCRFLib/appearance/neural/design.py
    LandmarkCRFLib/appearance/neural/detector.py
    LandmarkCRFLib/appearance/neural/heatmaps.py
    LandmarkCRFLib/appearance/neural/training.py
    LandmarkCRFLib/appearance/peaks.py
    LandmarkCRFLib/appearance/precision.py
    LandmarkCRFLib/appearance/protocol.py
    LandmarkCRFLib/appearance/tree_detector.py
    LandmarkCRFLib/appearance/tree_training.py
    LandmarkCRFLib/appearance/trees.py
    LandmarkCRFLib/appearance/view.py
    LandmarkCRFLib/appearance/working_image.py
    LandmarkCRFLib/cli/__init__.py
    LandmarkCRFLib/cli/__main__.py
    LandmarkCRFLib/cli/check.py
    LandmarkCRFLib/cli/console.py
    LandmarkCRFLib/cli/demo.py
    LandmarkCRFLib/cli/destinations.py
    LandmarkCRFLib/cli/evaluate.py
    LandmarkCRFLib/cli/inspect.py
    LandmarkCRFLib/cli/main.py
    LandmarkCRFLib/cli/options.py
    LandmarkCRFLib/cli/predict.py
    LandmarkCRFLib/cli/segment.py
    LandmarkCRFLib/cli/train.py
    LandmarkCRFLib/cli/train_segmenter.py
    LandmarkCRFLib/cli/worker.py
    LandmarkCRFLib/cli/worker_install.py
    LandmarkCRFLib/cli/worker_tasks.py
    LandmarkCRFLib/cluster.py
    LandmarkCRFLib/crf/__init__.py
    LandmarkCRFLib/crf/field.py
    LandmarkCRFLib/crf/gibbs.py
    LandmarkCRFLib/crf/graph.py
    LandmarkCRFLib/crf/histogram.py
    LandmarkCRFLib/crf/in_view.py
    LandmarkCRFLib/crf/inference.py
    LandmarkCRFLib/crf/learning.py
    LandmarkCRFLib/crf/potentials.py
    LandmarkCRFLib/crf/refinement.py
    LandmarkCRFLib/crf/search/__init__.py
    LandmarkCRFLib/crf/search/ascent.py
    LandmarkCRFLib/crf/search/beam.py
    LandmarkCRFLib/crf/search/lanes.py
    LandmarkCRFLib/crf/search/layout.py
    LandmarkCRFLib/crf/search/ordering.py
    LandmarkCRFLib/crf/search/pool.py
    LandmarkCRFLib/crf/search/triples.py
    LandmarkCRFLib/crf/selection.py
    LandmarkCRFLib/crf/shapes.py
    LandmarkCRFLib/crf/solver.py
    LandmarkCRFLib/crf/topology.py
    LandmarkCRFLib/crf/uai.py
    LandmarkCRFLib/data/__init__.py
    LandmarkCRFLib/data/archive.py
    LandmarkCRFLib/data/cases.py
    LandmarkCRFLib/data/check.py
    LandmarkCRFLib/data/dataset.py
    LandmarkCRFLib/data/dicom.py
    LandmarkCRFLib/data/files.py
    LandmarkCRFLib/data/geometry.py
    LandmarkCRFLib/data/images.py
    LandmarkCRFLib/data/inputs.py
    LandmarkCRFLib/data/itk.py
    LandmarkCRFLib/data/landmark_tables.py
    LandmarkCRFLib/data/landmarks.py
    LandmarkCRFLib/data/limits.py
    LandmarkCRFLib/data/markups.py
    LandmarkCRFLib/data/mask_files.py
    LandmarkCRFLib/data/masks.py
    LandmarkCRFLib/data/naming.py
    LandmarkCRFLib/data/nifti.py
    LandmarkCRFLib/data/outputs.py
    LandmarkCRFLib/data/phantoms.py
    LandmarkCRFLib/data/pictures.py
    LandmarkCRFLib/data/pins.py
    LandmarkCRFLib/data/scan.py
    LandmarkCRFLib/data/shapes.py
    LandmarkCRFLib/data/tables.py
    LandmarkCRFLib/data/tps.py
    LandmarkCRFLib/errors.py
    LandmarkCRFLib/evaluation/__init__.py
    LandmarkCRFLib/evaluation/batch.py
    LandmarkCRFLib/evaluation/batch_journal.py
    LandmarkCRFLib/evaluation/batch_predict.py
    LandmarkCRFLib/evaluation/batch_run.py
    LandmarkCRFLib/evaluation/batch_segment.py
    LandmarkCRFLib/evaluation/bootstrap.py
    LandmarkCRFLib/evaluation/crossval.py
    LandmarkCRFLib/evaluation/drawing.py
    LandmarkCRFLib/evaluation/folds.py
    LandmarkCRFLib/evaluation/inspection.py
    LandmarkCRFLib/evaluation/metrics.py
    LandmarkCRFLib/evaluation/overlap.py
    LandmarkCRFLib/evaluation/page.py
    LandmarkCRFLib/evaluation/page_pictures.py
    LandmarkCRFLib/evaluation/page_template.py
    LandmarkCRFLib/evaluation/report.py
    LandmarkCRFLib/evaluation/review.py
    LandmarkCRFLib/evaluation/scoring.py
    LandmarkCRFLib/evaluation/segment_report.py
    LandmarkCRFLib/evaluation/segment_scoring.py
    LandmarkCRFLib/evaluation/study.py
    LandmarkCRFLib/executors.py
    LandmarkCRFLib/localization/__init__.py
    LandmarkCRFLib/localization/confidence.py
    LandmarkCRFLib/localization/examples.py
    LandmarkCRFLib/localization/field_training.py
    LandmarkCRFLib/localization/joint_training.py
    LandmarkCRFLib/localization/localizers.py
    LandmarkCRFLib/localization/model.py
    LandmarkCRFLib/localization/model_file.py
    LandmarkCRFLib/localization/network_plan.py
    LandmarkCRFLib/localization/network_training.py
    LandmarkCRFLib/localization/plan.py
    LandmarkCRFLib/localization/planning.py
    LandmarkCRFLib/localization/pose_search.py
    LandmarkCRFLib/localization/rehearsal.py
    LandmarkCRFLib/localization/result.py
    LandmarkCRFLib/localization/stages.py
    LandmarkCRFLib/localization/training.py
    LandmarkCRFLib/networks/__init__.py
    LandmarkCRFLib/networks/availability.py
    LandmarkCRFLib/networks/blocks.py
    LandmarkCRFLib/networks/checkpoint.py
    LandmarkCRFLib/networks/device.py
    LandmarkCRFLib/networks/fitting.py
    LandmarkCRFLib/networks/optimizer.py
    LandmarkCRFLib/networks/weights.py
    LandmarkCRFLib/parallel.py
    LandmarkCRFLib/progress.py
    LandmarkCRFLib/scene/__init__.py
    LandmarkCRFLib/scene/base_logic.py
    LandmarkCRFLib/scene/jobs.py
    LandmarkCRFLib/scene/landmark_rows.py
    LandmarkCRFLib/scene/localization.py
    LandmarkCRFLib/scene/logic.py
    LandmarkCRFLib/scene/packages.py
    LandmarkCRFLib/scene/panel/__init__.py
    LandmarkCRFLib/scene/panel/activity.py
    LandmarkCRFLib/scene/panel/input_section.py
    LandmarkCRFLib/scene/panel/landmark_table.py
    LandmarkCRFLib/scene/panel/landmarks_section.py
    LandmarkCRFLib/scene/panel/localize_section.py
    LandmarkCRFLib/scene/panel/main.py
    LandmarkCRFLib/scene/panel/section.py
    LandmarkCRFLib/scene/panel/settings.py
    LandmarkCRFLib/scene/panel/train_section.py
    LandmarkCRFLib/scene/panel/views.py
    LandmarkCRFLib/scene/panel/watcher.py
    LandmarkCRFLib/scene/points.py
    LandmarkCRFLib/scene/process.py
    LandmarkCRFLib/scene/training_logic.py
    LandmarkCRFLib/scene/training_set.py
    LandmarkCRFLib/scene/volumes.py
    LandmarkCRFLib/scene/worker.py
    LandmarkCRFLib/segmentation/__init__.py
    LandmarkCRFLib/segmentation/examples.py
    LandmarkCRFLib/segmentation/layout.py
    LandmarkCRFLib/segmentation/measures.py
    LandmarkCRFLib/segmentation/orientation.py
    LandmarkCRFLib/segmentation/patches.py
    LandmarkCRFLib/segmentation/plan.py
    LandmarkCRFLib/segmentation/projection.py
    LandmarkCRFLib/segmentation/segmenter.py
    LandmarkCRFLib/segmentation/segmenter_file.py
    LandmarkCRFLib/segmentation/training.py
    LandmarkCRFLib/segmentation/vnet.py
    LandmarkCRFLib/settings.py
  RESOURCES
    LICENSE.txt
    Resources/Icons/LandmarkCRF.png
    Resources/UI/Input.ui
    Resources/UI/Landmarks.ui
    Resources/UI/Localize.ui
    Resources/UI/Status.ui
    Resources/UI/Train.ui
    pyproject.toml
# END files
  )

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
