"""Slicer's own scene, module logics and slice views, from slicer-core. Needs no Qt."""

# mypy: allow-untyped-defs

import tempfile
import types

import slicer
import vtk


def start_scene():
    """Set `slicer.mrmlScene` and `slicer.modules`, and return the application logic."""
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    application = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(scene)
    slicer.modules = types.SimpleNamespace()
    kinds = {
        "Colors": slicer.vtkMRMLColorLogic,
        "Volumes": slicer.vtkSlicerVolumesLogic,
        "Markups": slicer.vtkSlicerMarkupsLogic,
        "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    }
    for name, kind in kinds.items():
        logic = kind()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(scene)
        application.SetModuleLogic(name, logic)
        setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda logic=logic: logic))
    slicer.modules.unpacked = tempfile.TemporaryDirectory()  # ReadFromMRB unpacks here
    cache, files = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(slicer.modules.unpacked.name)
    files.SetCacheManager(cache)
    scene.SetDataIOManager(files)
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    return application


class SliceView:
    """An off-screen slice view whose markups react to the mouse as in the application."""

    SIZE = 520

    def __init__(self, application):
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.node = self.logic.AddSliceNode("Red")
        self.logic.ResizeSliceNode(self.SIZE, self.SIZE)
        logics = vtk.vtkCollection()
        logics.AddItem(self.logic)
        application.SetSliceLogics(logics)

        renderer, self.window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self.window.SetOffScreenRendering(1)
        self.window.SetSize(self.SIZE, self.SIZE)
        self.window.AddRenderer(renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(application)
        factory.RegisterDisplayableManager("vtkMRMLMarkupsDisplayableManager")
        factory.RegisterDisplayableManager("vtkMRMLSegmentationsDisplayableManager2D")
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.Initialize(factory, renderer)
        self.managers.SetMRMLDisplayableNode(self.node)
        self.style = slicer.vtkMRMLSliceViewInteractorStyle()
        self.style.SetSliceLogic(self.logic)
        self.style.SetDisplayableManagers(self.managers)
        self.style.SetInteractor(self.interactor)

        self.mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self.mapper.SetColorWindow(255)
        self.mapper.SetColorLevel(127.5)
        self.mapper.SetInputData(vtk.vtkImageData())
        actor.SetMapper(self.mapper)
        actor.GetProperty().SetDisplayLocationToBackground()
        renderer.AddViewProp(actor)

    def pixel(self, ras):
        """Where a world position is drawn, from the lower left corner."""
        to_view = vtk.vtkMatrix4x4()
        vtk.vtkMatrix4x4.Invert(self.node.GetXYToRAS(), to_view)
        return [round(value) for value in to_view.MultiplyPoint([*ras, 1])[:2]]

    def mouse(self, ras, *events):
        self.interactor.SetEventPosition(*self.pixel(ras))
        for event in events:
            self.interactor.InvokeEvent(f"{event}Event")

    def click(self, ras):
        self.mouse(ras, "MouseMove", "LeftButtonPress", "LeftButtonRelease")

    def drag(self, start, end):
        self.mouse(start, "MouseMove", "LeftButtonPress")
        self.mouse([(a + b) / 2 for a, b in zip(start, end, strict=True)], "MouseMove")
        self.mouse(end, "MouseMove", "LeftButtonRelease")

    def picture(self):
        """What the view shows, as [row from the bottom, column, RGB]."""
        self.mapper.SetInputConnection(self.logic.GetImageDataConnection())
        return _grab(self.window)


def picture_3d(application, size):
    """The scene's segments in a 3D view, seen from the side and a little from above."""
    renderer, window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
    window.SetOffScreenRendering(1)
    window.SetSize(*size)
    window.AddRenderer(renderer)
    interactor = vtk.vtkGenericRenderWindowInteractor()
    interactor.SetRenderWindow(window)
    factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
    factory.SetMRMLApplicationLogic(application)
    factory.RegisterDisplayableManager("vtkMRMLSegmentationsDisplayableManager3D")
    managers = slicer.vtkMRMLDisplayableManagerGroup()
    managers.Initialize(factory, renderer)
    managers.SetMRMLDisplayableNode(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLViewNode"))
    renderer.GetActiveCamera().SetPosition(-1, 0, 0.35)
    renderer.GetActiveCamera().SetViewUp(0, 0, 1)
    renderer.ResetCamera()
    picture = _grab(window)
    managers.SetMRMLDisplayableNode(None)
    return picture


def _grab(window):
    from vtk.util.numpy_support import vtk_to_numpy

    window.Render()
    grab = vtk.vtkWindowToImageFilter()
    grab.SetInput(window)
    grab.ReadFrontBufferOff()
    grab.Update()
    return vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(*window.GetSize()[::-1], 3).copy()
